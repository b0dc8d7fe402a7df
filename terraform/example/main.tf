# A fleet in a new VPC. It costs about $0.35 an hour until it is destroyed.

provider "aws" {
  region = var.region
}

module "firn" {
  source = "../"

  bucket           = var.bucket
  binary           = var.binary
  architecture     = var.architecture
  agents           = var.agents
  subnet_ids       = aws_route_table_association.private[*].subnet_id
  route_table_ids  = [aws_route.private.route_table_id]
  client_cidrs     = [local.vpc_cidr]
  monitoring_cidrs = [local.vpc_cidr]
}
