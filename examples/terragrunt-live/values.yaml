database: "###ZARF_VAR_DATABASE###"
