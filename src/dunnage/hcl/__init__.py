"""HCL: the lexer, the parser, the module loader and the evaluator."""
