package api_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"firn/agent/auth"
	"firn/metadata"
	"firn/metadata/controller"
)

func TestDeletingAUserClosesItsConnections(t *testing.T) {
	f := startFront(t, auth.SASLPlaintext)
	f.decide(newUserEvent(t, "app"))
	app, admin := f.connect(), f.connect()
	require.Zero(t, logIn(t, app, "app").ErrorCode)
	require.Zero(t, logIn(t, admin, "admin").ErrorCode)
	require.NotNil(t, app.Try(metadataFor(1, false)))

	f.decide(controller.AlterUsers{Changes: []controller.UserChange{{Name: "app", Mechanism: metadata.ScramSHA256}}})
	require.Nil(t, app.Try(metadataFor(1, false)))
	require.NotNil(t, admin.Try(metadataFor(1, false)))
}
