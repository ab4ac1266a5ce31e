package restore

import "context"

// HasKeysHalf reports whether the source has a keys half. A copy of the data half alone has none.
func (s Source) HasKeysHalf(ctx context.Context) (bool, error) {
	newest, err := s.find(ctx, "")
	if err != nil {
		return false, err
	}
	data, err := s.openData()
	if err != nil {
		return false, err
	}
	r, err := s.read(ctx, data, newest, false)
	if err != nil {
		return false, err
	}
	return r.keys != nil, nil
}
