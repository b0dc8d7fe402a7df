package api

import "github.com/twmb/franz-go/pkg/kmsg"

// Turns are the places for an API's large answers.
func (s *Server) Turns(key kmsg.Key) chan struct{} { return s.routes[key].turns }
