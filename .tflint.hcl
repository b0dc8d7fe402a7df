plugin "terraform" {
  enabled = true
  preset  = "all"
}

# Resources are grouped by subject, and a configuration without outputs has no file for them.
rule "terraform_standard_module_structure" {
  enabled = false
}
