package lacunav1

// MaxNames is the most subjects, or streams, in one erasure or export.
const MaxNames = 256

// OneAndMore joins a request's `subject` and `subjects`, or its `stream` and `streams`.
func OneAndMore(one string, more []string) []string {
	if one == "" {
		return more
	}
	return append([]string{one}, more...)
}
