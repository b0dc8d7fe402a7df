from_conda tflint=0.62.1
expose tflint
