package database

import "testing"

func TestAnAtSignInItsPlaceIsKept(t *testing.T) {
	for _, address := range []string{
		"postgres://u:a%40b@h:1/x", "postgres://h:1/x?user=me@site&password=a@b", "postgresql://u@h:1/x?sslmode=disable&password=a@b",
	} {
		location, err := locate(address)
		if err != nil || location.Name != "PostgreSQL at h:1/x" || location.postgres.Password != "a@b" {
			t.Errorf("%s: got %s, %v", address, location.Name, err)
		}
	}
}
