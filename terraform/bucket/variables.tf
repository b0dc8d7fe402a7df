variable "region" {
  description = "AWS region, the same as the fleet's."
  type        = string
  default     = "us-east-1"
}

variable "bucket" {
  description = "Name of the bucket, which must be unique across AWS."
  type        = string
}

variable "require_tls" {
  description = "Deny requests over plain HTTP. Emulators speak nothing else."
  type        = bool
  default     = true
}
