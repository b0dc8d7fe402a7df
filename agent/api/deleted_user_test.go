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
	require.Zero(t, app.login("app").ErrorCode)
	require.Zero(t, admin.login("admin").ErrorCode)
	require.NotNil(t, app.try(metadataFor(1, false)))

	f.decide(controller.AlterUsers{Changes: []controller.UserChange{{Name: "app", Mechanism: metadata.ScramSHA256}}})
	require.Nil(t, app.try(metadataFor(1, false)))
	require.NotNil(t, admin.try(metadataFor(1, false)))
}
