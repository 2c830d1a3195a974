"""The kinds of content that a component can hold."""
