package remote

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// EachPage calls a list until it ends. Token is the request's page_token.
func EachPage[Request any, Page interface{ GetNextPageToken() string }](
	ctx context.Context, c *Client, list func(context.Context, Request, ...grpc.CallOption) (Page, error),
	request Request, token *string, visit func(page Page, last bool) error,
) error {
	for {
		var page Page
		err := c.Call(ctx, func(ctx context.Context) (err error) {
			page, err = list(ctx, request)
			return err
		})
		if err != nil {
			return err
		}
		*token = page.GetNextPageToken()
		if err := visit(page, *token == ""); err != nil || *token == "" {
			return err
		}
	}
}

// SetAsideListing describes a whole list of set-aside records.
type SetAsideListing struct {
	Records                int
	ClearToken, RetryToken string
}

// ListSetAside visits each page.
func (c *Client) ListSetAside(
	ctx context.Context, request *rekapv1.ListSetAsideRequest, visit func([]*rekapv1.SetAsideRecord) error,
) (listed SetAsideListing, err error) {
	request.PageSize = api.MaxPageSize
	err = EachPage(ctx, c, c.SetAside.ListSetAside, request, &request.PageToken, func(page *rekapv1.ListSetAsideResponse, _ bool) error {
		listed.Records += len(page.GetRecords())
		listed.ClearToken, listed.RetryToken = page.GetClearToken(), page.GetRetryToken()
		return visit(page.GetRecords())
	})
	return listed, err
}
