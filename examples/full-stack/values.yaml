greeting: "###ZARF_VAR_GREETING###"
bucket: "###ZARF_VAR_BUCKET###"
