variable "name" {
  description = "Name of the cluster, used in the names of its resources and as its prefix in the bucket. Another name is another, empty cluster."
  type        = string
  default     = "firn"

  validation {
    condition     = can(regex("^[a-z]([a-z0-9-]{0,26}[a-z0-9])?$", var.name)) && !startswith(var.name, "internal-")
    error_message = "Use up to 28 lowercase letters, digits and inner hyphens, starting with a letter and not with \"internal-\"."
  }
}

variable "bucket" {
  description = "Name of the S3 bucket, in the fleet's region. The bucket folder makes one."
  type        = string

  validation {
    condition     = can(regex("^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$", var.bucket))
    error_message = "Give the bucket's name alone, without s3:// or a prefix."
  }
}

variable "binary" {
  description = "Path of the firn program for Linux on the chosen architecture. A different file starts a rolling replacement."
  type        = string

  validation {
    condition     = fileexists(var.binary)
    error_message = "There is no such file. Build one: GOOS=linux GOARCH=${var.architecture} make build"
  }
}

variable "architecture" {
  description = "Processor of the instances: amd64 or arm64."
  type        = string
  default     = "arm64"

  validation {
    condition     = contains(["amd64", "arm64"], var.architecture)
    error_message = "Choose amd64 or arm64."
  }
}

variable "agents" {
  description = "Number of agents. 0 parks the cluster in the bucket."
  type        = number
  default     = 3

  validation {
    condition     = var.agents == 0 || (var.agents >= 3 && var.agents <= 100 && floor(var.agents) == var.agents)
    error_message = "Choose 3 to 100 agents, since each record has three copies, or 0 to park."
  }
}

variable "subnet_ids" {
  description = "Private subnets of one VPC: three in distinct zones, or one for the single-zone profile."
  type        = list(string)

  validation {
    condition     = contains([1, 3], length(var.subnet_ids))
    error_message = "Give three subnets, or one. With two zones, losing one can take the metadata's quorum."
  }
}

variable "route_table_ids" {
  description = "Route tables of those subnets, which get an S3 gateway endpoint. Pass [] if they have one already."
  type        = list(string)
}

variable "client_cidrs" {
  description = "IPv4 ranges that may reach the Kafka port, on the load balancer and on each agent."
  type        = list(string)

  validation {
    condition     = length(var.client_cidrs) > 0 && alltrue([for cidr in var.client_cidrs : can(cidrnetmask(cidr))])
    error_message = "Give at least one IPv4 range, such as 10.0.0.0/16."
  }
}

variable "monitoring_cidrs" {
  description = "IPv4 ranges that may reach the metrics and the console."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for cidr in var.monitoring_cidrs : can(cidrnetmask(cidr))])
    error_message = "Give IPv4 ranges, such as 10.0.0.0/16."
  }
}

variable "aws_api_cidr" {
  description = "IPv4 range in which agents reach Secrets Manager, Auto Scaling and Systems Manager on port 443. With interface endpoints, narrow it to the VPC."
  type        = string
  default     = "0.0.0.0/0"

  validation {
    condition     = can(cidrnetmask(var.aws_api_cidr))
    error_message = "Give an IPv4 range, such as 10.0.0.0/16."
  }
}

variable "instance_type" {
  description = "EC2 instance type. By default m7g.large on arm64 and m6i.large on amd64."
  type        = string
  default     = null
}

variable "image_id" {
  description = "An Amazon Linux 2023 image. By default the latest, so an apply after AWS publishes one starts a rolling replacement."
  type        = string
  default     = null
}

variable "spot" {
  description = "Use spot instances. Each drains on its two-minute notice."
  type        = bool
  default     = false
}

variable "disk" {
  description = "Each agent's gp3 volume. An agent writes three times its share of the produced bytes."
  type = object({
    size_gib             = optional(number, 100)
    throughput_mib_per_s = optional(number, 125)
  })
  default = {}

  validation {
    condition     = var.disk.size_gib >= 20 && var.disk.throughput_mib_per_s >= 125 && var.disk.throughput_mib_per_s <= 750
    error_message = "Choose at least 20 GiB, and 125 to 750 MiB/s."
  }
}

variable "settings" {
  description = "Broker settings, such as { \"num.partitions\" = \"6\" }. They appear in the user data, so put no secret here."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for key, value in var.settings : can(regex("^[a-z]+(\\.[a-z0-9]+)+$", key)) && can(regex("^[^'=\\r\\n]*$", value))])
    error_message = "Keys are dotted names such as num.partitions, and values hold no ', = or line break."
  }
}

variable "tags" {
  description = "Tags for the resources."
  type        = map(string)
  default     = {}
}
