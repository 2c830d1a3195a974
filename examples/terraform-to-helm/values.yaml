subnets: ###ZARF_VAR_SUBNETS###
password: "###ZARF_VAR_PASSWORD###"
