package spec

// InputTopics are by side.
func (j *Join) InputTopics() []string { return []string{j.Inputs[Left].Topic, j.Inputs[Right].Topic} }

// OutputTopics are that of the results, and then the unmatched topic if there is one.
func (j *Join) OutputTopics() []string {
	if j.UnmatchedTopic == "" {
		return []string{j.OutTopic}
	}
	return []string{j.OutTopic, j.UnmatchedTopic}
}

// WritesUpdates reports whether a result replaces the earlier ones of its key.
func (j *Join) WritesUpdates() bool { return j.Kind == TableTable }
