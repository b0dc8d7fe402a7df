# Use the providers with `tofu init -plugin-dir opentofu/plugins`.
from_conda opentofu=1.11.5 terraform-provider-aws=6.46.0
expose tofu
