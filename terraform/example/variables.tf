variable "region" {
  description = "AWS region, the same as the bucket's."
  type        = string
  default     = "us-east-1"
}

variable "bucket" {
  description = "Name of the bucket that ../bucket made."
  type        = string
}

variable "binary" {
  description = "Path of the firn program for Linux."
  type        = string
  default     = "../../bin/firn"
}

variable "architecture" {
  description = "What that program was built for: amd64 or arm64."
  type        = string
  default     = "arm64"
}

variable "agents" {
  description = "Number of agents. 0 parks the cluster."
  type        = number
  default     = 3
}

variable "zones" {
  description = "Number of availability zones: 3, or 1 for the single-zone profile."
  type        = number
  default     = 3
}
