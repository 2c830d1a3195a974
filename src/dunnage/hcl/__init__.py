"""Reading HCL: the lexer, the parser and the module loader."""
