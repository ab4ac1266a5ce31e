package lacunav1

// The names of the questions that a plan can ask.
const (
	QuestionSpellings = "spellings"
	QuestionOthers    = "others"
)
