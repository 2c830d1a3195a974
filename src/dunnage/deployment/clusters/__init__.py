"""The clusters that a deployment goes to, provides or initialises."""
