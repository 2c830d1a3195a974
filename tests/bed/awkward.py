"""Values that some language or terminal would take for more than text."""

AWKWARD = [
    *("plain", "", " padded ", "é😀", "no", "0755", "~", "-n", "*", "a: b # c", "a,b=c"),
    *('a "b" \\ c', "it's", "'; touch ran; '", '"; touch ran; "', "\\n\\", "`touch ran`"),
    *("$(touch ran)", "$(HOME)", "$$(HOME)", "$HOME", "$ZARF_VAR_X", "./zarf version"),
    *("${x}", "${var.x}", "$${x}", "$$${x}", "%{ if x }", "%%{x}", "$%{", "$", "%", "%s %h"),
    *("${{ vars.X }}", "$${{ vars.X }}", "${{ broken"),
    *("{{ .Variables.X }}", '{{ fail "ran" }}', "{{", "}}", "{", "{x}", '"}}{{ fail `ran` }}'),
    *("###ZARF_VAR_X###", "###ZARF_CONST_X###", "###ZARF_PKG_TMPL_X###"),
    "###ZARF_VAR_GENERATED_0_0###",
    *("one\nForged: line\n", "one\n  two\nEOT\n---\n", "EOT", "a\r\n\tb\x01", "a\rForged"),
    *("[bold red]x[/]", "[/unopened]", "[link=file:///x]y[/link]", ":warning:"),
    *("\x1b[2J\x1b[31m", "\x1b]0;title\x07", "\x1b]8;;file:///x\x1b\\", "\x9b2J", "a\x08\x7f"),
    *("\u202edesrever", "a\u2028Forged\x85Forged"),
    *("<script>ran()</script>", '"><img src=x onerror=ran()>', "</title></details>", "&amp;"),
    *("a|b **c** [d](e) @team", "```\n# Forged\n````", "https://a.test www.a.test"),
]
