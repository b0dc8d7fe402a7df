output "bootstrap" {
  description = "The value for bootstrap.servers."
  value       = module.firn.bootstrap
}

output "bucket_url" {
  description = "The cluster's --bucket."
  value       = module.firn.bucket_url
}

output "shell" {
  description = "Shell commands that write firn-ca.pem and log the firn CLI in as admin."
  value       = module.firn.shell
}

output "java_properties" {
  description = "Settings for Java clients."
  value       = module.firn.java_properties
}

output "librdkafka_properties" {
  description = "Settings for librdkafka clients."
  value       = module.firn.librdkafka_properties
}
