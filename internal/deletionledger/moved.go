package deletionledger

// Survey is now [Summary].
type Survey = Summary

// TakeSurvey is now [Summarize].
var TakeSurvey = Summarize
