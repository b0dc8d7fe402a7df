terraform {
  # 1.11 brought the write-only arguments that keep secrets out of the state.
  required_version = ">= 1.11"

  required_providers {
    aws = {
      source  = "registry.terraform.io/hashicorp/aws"
      version = "~> 6.46"
    }
  }
}
