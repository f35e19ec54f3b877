package sidecar

import (
	"context"
	"errors"
	"io"

	"github.com/warren-rde/warren/internal/corepb"
)

// A grpcController is a provider.Controller in another process.
type grpcController struct {
	client corepb.ControllerServiceClient
}

func (c grpcController) Describe(ctx context.Context) (*corepb.DescribeResponse, error) {
	return c.client.Describe(ctx, new(corepb.DescribeRequest))
}

func (c grpcController) Convert(ctx context.Context, request *corepb.ConvertRequest) (*corepb.ConvertResponse, error) {
	return c.client.Convert(ctx, request)
}

func (c grpcController) Validate(ctx context.Context, request *corepb.ValidateRequest) (*corepb.ValidateResponse, error) {
	return c.client.Validate(ctx, request)
}

func (c grpcController) Handle(ctx context.Context, request *corepb.HandleRequest, send func(*corepb.HandleResponse) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.client.Handle(ctx, request)
	for err == nil {
		var response *corepb.HandleResponse
		if response, err = stream.Recv(); err == nil {
			err = send(response)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c grpcController) Notify(ctx context.Context, request *corepb.NotifyRequest) error {
	_, err := c.client.Notify(ctx, request)
	return err
}

func (c grpcController) RunJob(ctx context.Context, request *corepb.RunJobRequest) (*corepb.RunJobResponse, error) {
	return c.client.RunJob(ctx, request)
}
