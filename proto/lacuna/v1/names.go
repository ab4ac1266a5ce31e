package lacunav1

import "slices"

// OneAndMore joins a request's `subject` and `subjects`, or its `stream` and `streams`.
func OneAndMore(one string, more []string) []string {
	if one == "" {
		return slices.Clone(more)
	}
	return append([]string{one}, more...)
}
