"""From a tree to a package: `new`, `lint`, `create`, and the kit."""
