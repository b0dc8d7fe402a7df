package harness

// Recover is `firn cluster recover` on the fleet's bucket.
func (f *Firn) Recover(flags ...string) Command {
	return Command{Args: append([]string{FirnBinary(f.t), "cluster", "recover", "--bucket", f.Bucket.URL}, flags...), Env: f.Bucket.Env}
}
