locals {
  agents_group    = aws_security_group.agents.id
  bootstrap_group = aws_security_group.bootstrap.id

  ingress = merge(
    {
      "peers"                 = { on = local.agents_group, port = local.peer_port, self = true }
      "bootstrap connections" = { on = local.agents_group, port = local.kafka_port, group = local.bootstrap_group }
      "health checks"         = { on = local.agents_group, port = local.http_port, group = local.bootstrap_group }
      "CLI on an agent"       = { on = local.agents_group, port = local.kafka_port, self = true }
    },
    { for cidr in toset(var.client_cidrs) : "clients in ${cidr}" => { on = local.agents_group, port = local.kafka_port, cidrs = [cidr] } },
    { for cidr in toset(var.client_cidrs) : "bootstrap from ${cidr}" => { on = local.bootstrap_group, port = local.kafka_port, cidrs = [cidr] } },
    { for cidr in toset(var.monitoring_cidrs) : "monitoring from ${cidr}" => { on = local.agents_group, port = local.http_port, cidrs = [cidr] } },
  )

  egress = {
    "peers"                 = { on = local.agents_group, port = local.peer_port, self = true }
    "CLI on an agent"       = { on = local.agents_group, port = local.kafka_port, self = true }
    "S3"                    = { on = local.agents_group, port = 443, prefix_lists = [data.aws_ec2_managed_prefix_list.s3.id] }
    "AWS APIs"              = { on = local.agents_group, port = 443, cidrs = [var.aws_api_cidr] }
    "bootstrap connections" = { on = local.bootstrap_group, port = local.kafka_port, group = local.agents_group }
    "health checks"         = { on = local.bootstrap_group, port = local.http_port, group = local.agents_group }
  }
}

data "aws_subnet" "agents" {
  count = length(var.subnet_ids)
  id    = var.subnet_ids[count.index]
}

data "aws_ec2_managed_prefix_list" "s3" {
  name = "com.amazonaws.${local.region}.s3"
}

resource "aws_vpc_endpoint" "s3" {
  count           = length(var.route_table_ids) > 0 ? 1 : 0
  vpc_id          = local.vpc_id
  service_name    = data.aws_ec2_managed_prefix_list.s3.name
  route_table_ids = var.route_table_ids
  tags            = local.tags
}

resource "aws_security_group" "agents" {
  name_prefix = "${var.name}-agents-"
  description = "Firn agents"
  vpc_id      = local.vpc_id
  tags        = local.tags
}

resource "aws_security_group" "bootstrap" {
  name_prefix = "${var.name}-bootstrap-"
  description = "Firn load balancer"
  vpc_id      = local.vpc_id
  tags        = local.tags
}

resource "aws_security_group_rule" "this" {
  for_each = merge(
    { for name, rule in local.ingress : "in: ${name}" => merge(rule, { type = "ingress" }) },
    { for name, rule in local.egress : "out: ${name}" => merge(rule, { type = "egress" }) },
  )
  description              = each.key
  type                     = each.value.type
  security_group_id        = each.value.on
  protocol                 = "tcp"
  from_port                = each.value.port
  to_port                  = each.value.port
  self                     = lookup(each.value, "self", null)
  source_security_group_id = lookup(each.value, "group", null)
  cidr_blocks              = lookup(each.value, "cidrs", null)
  prefix_list_ids          = lookup(each.value, "prefix_lists", null)
}

# Clients only bootstrap here, and then talk to the agents directly.
resource "aws_lb" "bootstrap" {
  name                             = var.name
  internal                         = true
  load_balancer_type               = "network"
  subnets                          = var.subnet_ids
  security_groups                  = [aws_security_group.bootstrap.id]
  enable_cross_zone_load_balancing = true
  tags                             = local.tags

  lifecycle {
    precondition {
      condition     = length(distinct(data.aws_subnet.agents[*].availability_zone)) == length(var.subnet_ids)
      error_message = "Two of subnet_ids share a zone: give one subnet for each zone."
    }
  }
}

resource "aws_lb_target_group" "agents" {
  name     = var.name
  vpc_id   = local.vpc_id
  protocol = "TCP"
  port     = local.kafka_port
  tags     = local.tags

  # A drain starts only after this delay.
  deregistration_delay = 5

  health_check {
    protocol            = "HTTP"
    port                = local.http_port
    path                = "/readyz"
    interval            = 10
    timeout             = 5
    healthy_threshold   = 2
    unhealthy_threshold = 2
  }
}

resource "aws_lb_listener" "kafka" {
  load_balancer_arn = aws_lb.bootstrap.arn
  protocol          = "TCP"
  port              = local.kafka_port

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.agents.arn
  }
}
