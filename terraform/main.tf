locals {
  kafka_port = 9092
  peer_port  = 9192
  http_port  = 9292

  # elf_machine is bytes 18 to 20 of a Linux program, in base64.
  platform = {
    amd64 = { ec2_name = "x86_64", instance_type = "m6i.large", elf_machine = "PgAB" }
    arm64 = { ec2_name = "arm64", instance_type = "m7g.large", elf_machine = "twAB" }
  }[var.architecture]

  region        = data.aws_region.current.region
  vpc_id        = data.aws_subnet.agents[0].vpc_id
  bucket_arn    = "arn:${data.aws_partition.current.partition}:s3:::${var.bucket}"
  data_prefix   = "${var.name}/data"
  bucket_url    = "s3://${var.bucket}/${local.data_prefix}"
  binary_sha256 = filesha256(var.binary)
  tags          = merge(var.tags, { "firn:cluster" = var.name })

  settings = merge(
    {
      "default.replication.factor" = "3"
      "replica.selector.class"     = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
    },
    var.settings,
    { "firn.tls.names" = join(",", compact([aws_lb.bootstrap.dns_name, lookup(var.settings, "firn.tls.names", "")])) },
  )
}

data "aws_region" "current" {}

data "aws_partition" "current" {}

data "aws_ssm_parameter" "image" {
  count = var.image_id == null ? 1 : 0
  name  = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-${local.platform.ec2_name}"
}

data "aws_ec2_instance_type" "agents" {
  instance_type = coalesce(var.instance_type, local.platform.instance_type)

  lifecycle {
    postcondition {
      condition     = contains(self.supported_architectures, local.platform.ec2_name)
      error_message = "${self.instance_type} is not ${var.architecture}: change instance_type or architecture."
    }
  }
}

resource "aws_s3_object" "binary" {
  bucket = var.bucket
  key    = "${var.name}/releases/${local.binary_sha256}/firn"
  source = var.binary

  lifecycle {
    # The key says what the file holds, so moving the file is no change.
    ignore_changes = [source]

    precondition {
      condition     = substr(filebase64(var.binary), 24, 4) == local.platform.elf_machine
      error_message = "${var.binary} is not a Linux program for ${var.architecture}. Build one: GOOS=linux GOARCH=${var.architecture} make build"
    }
  }
}

resource "aws_launch_template" "agents" {
  name_prefix            = "${var.name}-"
  image_id               = var.image_id == null ? data.aws_ssm_parameter.image[0].insecure_value : var.image_id
  instance_type          = data.aws_ec2_instance_type.agents.instance_type
  vpc_security_group_ids = [aws_security_group.agents.id]

  user_data = base64encode(templatefile("${path.module}/boot/user-data.sh.tftpl", {
    instance_script = file("${path.module}/boot/firn-instance.sh")
    agent_unit      = file("${path.module}/boot/firn.service")
    lifecycle_unit  = file("${path.module}/boot/firn-lifecycle.service")
    variables = {
      AWS_REGION      = local.region
      GROUP           = var.name
      BINARY_URL      = "s3://${var.bucket}/${aws_s3_object.binary.key}"
      BINARY_SHA256   = local.binary_sha256
      FLEET_SECRET_ID = aws_secretsmanager_secret_version.this["fleet-secret"].secret_id
      ADMIN_SECRET_ID = aws_secretsmanager_secret_version.this["admin-password"].secret_id
      BUCKET_URL      = local.bucket_url
      SETTINGS        = join(" ", [for key, value in local.settings : "${key}=${value}"])
    }
  }))

  iam_instance_profile {
    arn = aws_iam_instance_profile.agents.arn
  }

  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  block_device_mappings {
    device_name = "/dev/xvda"

    ebs {
      volume_type           = "gp3"
      volume_size           = var.disk.size_gib
      throughput            = var.disk.throughput_mib_per_s
      encrypted             = true
      delete_on_termination = true
    }
  }

  dynamic "instance_market_options" {
    for_each = var.spot ? ["spot"] : []

    content {
      market_type = instance_market_options.value
    }
  }
}

resource "aws_autoscaling_group" "agents" {
  name                = var.name
  min_size            = var.agents
  max_size            = var.agents
  desired_capacity    = var.agents
  vpc_zone_identifier = var.subnet_ids
  target_group_arns   = [aws_lb_target_group.agents.arn]

  # An agent that fails /readyz may be waiting with the only copy of some records, so that must not get it replaced.
  health_check_type = "EC2"

  launch_template {
    id      = aws_launch_template.agents.id
    version = aws_launch_template.agents.latest_version
  }

  # As part of the group, the hooks apply to its first instances, and outlast its last ones in a destroy.
  initial_lifecycle_hook {
    name                 = "join"
    lifecycle_transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
    heartbeat_timeout    = 900
    default_result       = "ABANDON"
  }

  initial_lifecycle_hook {
    name                 = "drain"
    lifecycle_transition = "autoscaling:EC2_INSTANCE_TERMINATING"
    heartbeat_timeout    = 900
    default_result       = "CONTINUE"
  }

  instance_refresh {
    strategy = "Rolling"

    # With no room below or above, one instance is launched, and only then is one terminated.
    preferences {
      min_healthy_percentage = 100
      max_healthy_percentage = 100
      instance_warmup        = 60
    }
  }

  dynamic "tag" {
    for_each = merge({ Name = var.name }, local.tags)

    content {
      key                 = tag.key
      value               = tag.value
      propagate_at_launch = true
    }
  }

  timeouts {
    delete = "30m"
  }

  # A destroy must park the cluster before it takes away what the agents need for that.
  depends_on = [
    aws_iam_role_policy.agents,
    aws_vpc_endpoint.s3,
    aws_security_group_rule.this,
    aws_lb_listener.kafka,
  ]
}
