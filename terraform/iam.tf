data "aws_iam_policy_document" "trust" {
  statement {
    actions = ["sts:AssumeRole"]

    principals {
      type        = "Service"
      identifiers = ["ec2.amazonaws.com"]
    }
  }
}

data "aws_iam_policy_document" "agents" {
  statement {
    sid       = "Data"
    actions   = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
    resources = ["${local.bucket_arn}/${local.data_prefix}/*"]
  }

  statement {
    sid       = "ListData"
    actions   = ["s3:ListBucket"]
    resources = [local.bucket_arn]

    # IfExists, because this right also makes S3 answer 404 rather than 403 to a GET, which names no prefix.
    condition {
      test     = "StringLikeIfExists"
      variable = "s3:prefix"
      values   = ["${local.data_prefix}/*"]
    }
  }

  statement {
    sid       = "Binary"
    actions   = ["s3:GetObject"]
    resources = ["${local.bucket_arn}/${var.name}/releases/*"]
  }

  statement {
    sid       = "Secrets"
    actions   = ["secretsmanager:GetSecretValue"]
    resources = [for secret in aws_secretsmanager_secret.this : secret.arn]
  }

  statement {
    sid       = "Hooks"
    actions   = ["autoscaling:CompleteLifecycleAction", "autoscaling:RecordLifecycleActionHeartbeat"]
    resources = ["arn:${data.aws_partition.current.partition}:autoscaling:${local.region}:*:autoScalingGroup:*:autoScalingGroupName/${var.name}"]
  }

  # These actions take no resource.
  statement {
    sid = "RefreshesAndShell"
    actions = [
      "autoscaling:DescribeInstanceRefreshes",
      "ssm:UpdateInstanceInformation",
      "ssmmessages:CreateControlChannel",
      "ssmmessages:CreateDataChannel",
      "ssmmessages:OpenControlChannel",
      "ssmmessages:OpenDataChannel",
    ]
    resources = ["*"]
  }
}

resource "aws_iam_role" "agents" {
  name_prefix        = "${var.name}-"
  assume_role_policy = data.aws_iam_policy_document.trust.json
  tags               = local.tags
}

resource "aws_iam_role_policy" "agents" {
  name   = "agent"
  role   = aws_iam_role.agents.id
  policy = data.aws_iam_policy_document.agents.json
}

resource "aws_iam_instance_profile" "agents" {
  name_prefix = "${var.name}-"
  role        = aws_iam_role.agents.name
}
