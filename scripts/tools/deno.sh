from_conda deno=2.8.0
expose deno
