greeting: "###ZARF_VAR_GREETING###"
site: "###ZARF_VAR_SITE###"
apiKey: "###ZARF_VAR_API_KEY###"
