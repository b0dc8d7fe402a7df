package controller

import "slices"

// These helpers never write to their arguments, which belong to an Image, and return nil for an empty list.

func has(ids []int32, id int32) bool { return slices.Contains(ids, id) }

func where[V any](values []V, keep func(V) bool) []V {
	var kept []V
	for _, value := range values {
		if keep(value) {
			kept = append(kept, value)
		}
	}
	return kept
}

func count(ids []int32, match func(int32) bool) int {
	matches := 0
	for _, id := range ids {
		if match(id) {
			matches++
		}
	}
	return matches
}

func with(ids []int32, more ...int32) []int32 {
	for _, id := range more {
		if !has(ids, id) {
			ids = append(slices.Clip(ids), id)
		}
	}
	return ids
}

func without(ids []int32, gone ...int32) []int32 {
	if len(ids) > 0 && !slices.ContainsFunc(gone, func(id int32) bool { return has(ids, id) }) {
		return ids
	}
	return where(ids, func(id int32) bool { return !has(gone, id) })
}

// first returns the first id that matches, or 0, which is no agent's.
func first(ids []int32, match func(int32) bool) int32 {
	if at := slices.IndexFunc(ids, match); at >= 0 {
		return ids[at]
	}
	return 0
}

func occurrences[V any, K comparable](values []V, key func(V) K) map[K]int {
	seen := make(map[K]int, len(values))
	for _, value := range values {
		seen[key(value)]++
	}
	return seen
}
