variable "region" {
  description = "AWS region, the same as the fleet's."
  type        = string
  default     = "us-east-1"
}

variable "bucket" {
  description = "Name of the bucket, which must be unique across AWS."
  type        = string
}

variable "old_version_days" {
  description = "Days for which a deleted or replaced object can be brought back, and is paid for. 0 keeps none."
  type        = number
  default     = 3

  validation {
    condition     = contains(range(366), var.old_version_days)
    error_message = "Choose a whole number of days from 0 to 365."
  }
}

variable "require_tls" {
  description = "Deny requests over plain HTTP. Emulators speak nothing else."
  type        = bool
  default     = true
}
