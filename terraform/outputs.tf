locals {
  bootstrap = "${aws_lb.bootstrap.dns_name}:${local.kafka_port}"
  read_secret = {
    for key, secret in aws_secretsmanager_secret.this :
    key => "aws secretsmanager get-secret-value --region ${local.region} --secret-id '${secret.arn}' --query SecretString --output text"
  }
}

output "bootstrap" {
  description = "The value for bootstrap.servers."
  value       = local.bootstrap
}

output "bucket_url" {
  description = "The cluster's --bucket, for `firn cluster recover`."
  value       = local.bucket_url
}

output "shell" {
  description = "Shell commands that write firn-ca.pem and log the firn CLI in as admin."
  value       = <<-EOT
    FIRN_SECRET=$(${local.read_secret["fleet-secret"]} | head -n 1) firn cluster ca > firn-ca.pem
    export FIRN_BOOTSTRAP=${local.bootstrap} FIRN_TLS_CA="$PWD/firn-ca.pem" FIRN_USER=admin
    export FIRN_PASSWORD="$(${local.read_secret["admin-password"]})"
  EOT
}

output "java_properties" {
  description = "Settings for Java clients and Kafka's tools. Fill in USER and PASSWORD."
  value       = <<-EOT
    bootstrap.servers=${local.bootstrap}
    security.protocol=SASL_SSL
    ssl.truststore.type=PEM
    ssl.truststore.location=firn-ca.pem
    sasl.mechanism=SCRAM-SHA-512
    sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="USER" password="PASSWORD";
  EOT
}

output "librdkafka_properties" {
  description = "Settings for kcat and other clients built on librdkafka. Fill in USER and PASSWORD."
  value       = <<-EOT
    bootstrap.servers=${local.bootstrap}
    security.protocol=SASL_SSL
    ssl.ca.location=firn-ca.pem
    sasl.mechanism=SCRAM-SHA-512
    sasl.username=USER
    sasl.password=PASSWORD
  EOT
}
