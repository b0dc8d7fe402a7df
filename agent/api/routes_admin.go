package api

func adminRoutes() []route {
	return []route{
		handle(0, 4, (*call).apiVersions),
	}
}

func securityRoutes() []route {
	return []route{
		handle(0, 1, (*call).saslHandshake),
		handle(0, 2, (*call).saslAuthenticate),
	}
}
