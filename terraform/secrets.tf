locals {
  secrets = {
    "fleet-secret"   = "FIRN_SECRET, from which agents derive their certificates"
    "admin-password" = "Password of the super user admin"
  }
}

ephemeral "aws_secretsmanager_random_password" "this" {
  for_each            = local.secrets
  password_length     = 48
  exclude_punctuation = true
}

resource "aws_secretsmanager_secret" "this" {
  for_each = local.secrets
  # A deleted secret keeps its name for 30 days, so a fixed one would block the next apply.
  name_prefix = "${var.name}/${each.key}-"
  description = each.value
  tags        = local.tags
}

resource "aws_secretsmanager_secret_version" "this" {
  for_each                 = local.secrets
  secret_id                = aws_secretsmanager_secret.this[each.key].arn
  secret_string_wo         = ephemeral.aws_secretsmanager_random_password.this[each.key].random_password
  secret_string_wo_version = 1
}
