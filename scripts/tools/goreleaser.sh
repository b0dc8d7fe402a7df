from_conda goreleaser=2.11.2
expose goreleaser
