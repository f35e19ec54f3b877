package core

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources"

	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/rig"
)

type credential string

func (c credential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(c), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

// azureSDK uses Microsoft's client as it is, with Warren as its cloud.
func azureSDK(s *site) {
	ctx, cancel := context.WithTimeout(s.Context(), 2*rig.Timeout)
	defer cancel()
	token, options := credential(s.user("sdk").token), &arm.ClientOptions{DisableRPRegistration: true, ClientOptions: policy.ClientOptions{
		Transport: s.client,
		Cloud:     cloud.Configuration{Services: map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: {Endpoint: s.url, Audience: s.url}}},
	}}
	client, err := armresources.NewClient("default", token, options)
	s.must(err)
	often := &runtime.PollUntilDoneOptions{Frequency: time.Second}
	create := func(name string, properties map[string]any) (armresources.GenericResource, error) {
		poller, err := client.BeginCreateOrUpdate(ctx, "default", things, "", "things", name, version, armresources.GenericResource{Location: new("here"), Properties: properties}, nil)
		s.must(err)
		done, err := poller.PollUntilDone(ctx, often)
		return done.GenericResource, err
	}
	expect := func(r armresources.GenericResource, want string) {
		if s.Helper(); fmt.Sprint(r.Properties) != want {
			s.Errorf("got %v, want %s", r.Properties, want)
		}
	}

	made, err := create("a", map[string]any{"size": 2, "does": "work"})
	s.must(err)
	expect(made, "map[color:red does:work made:2 provisioningState:Succeeded size:2]")
	_, err = create("b", map[string]any{"size": 2, "does": "refuse"})
	if failed, ok := errors.AsType[*azcore.ResponseError](err); !ok || failed.ErrorCode != "Refused" {
		s.Errorf("a failed operation gave %v", err)
	}

	exists := func(id, apiVersion string, want bool) {
		s.Helper()
		if found, err := client.CheckExistenceByID(ctx, id, apiVersion, nil); err != nil || found.Success != want {
			s.Errorf("CheckExistence of %s: got %v, %v; want %v", id, found.Success, err, want)
		}
	}
	exists(*made.ID, version, true)
	exists(*made.ID+"-absent", version, false)
	agent := path(restapi.Provider, "rdeAgents", "of-the-sdk")
	exists(agent, restapi.Version, false)
	s.admin.want("201", put, agent+"?api-version="+restapi.Version, `{"properties": {"spec": {"owner": "sdk", "services": [{"name": "web", "port": 80, "protocol": "HTTP"}]}}}`)
	exists(agent, restapi.Version, true)

	patching, err := client.BeginUpdateByID(ctx, *made.ID, version, armresources.GenericResource{Properties: map[string]any{"size": 3}, Tags: map[string]*string{"k": new("v")}}, nil)
	s.must(err)
	patched, err := patching.PollUntilDone(ctx, often)
	s.must(err)
	expect(patched.GenericResource, "map[color:red does:work made:3 provisioningState:Succeeded size:3]")

	plain, err := arm.NewClient("warren.Test", "v1.0.0", token, options)
	s.must(err)
	pager := runtime.NewPager(runtime.PagingHandler[armresources.ResourceListResult]{
		More: func(page armresources.ResourceListResult) bool { return page.NextLink != nil },
		Fetcher: func(ctx context.Context, last *armresources.ResourceListResult) (page armresources.ResourceListResult, _ error) {
			var link string
			if last != nil {
				link = *last.NextLink
			}
			response, err := runtime.FetcherForNextLink(ctx, plain.Pipeline(), link, func(ctx context.Context) (*policy.Request, error) { //nolint:bodyclose // The SDK does.
				return runtime.NewRequest(ctx, http.MethodGet, s.url+path(things, "things", "")+"?$top=1&api-version="+version)
			}, nil)
			if err == nil {
				err = runtime.UnmarshalAsJSON(response, &page)
			}
			return page, err
		},
	})
	var names []string
	for pager.More() {
		page, err := pager.NextPage(ctx)
		s.must(err)
		for _, r := range page.Value {
			names = append(names, *r.Name)
		}
	}
	if slices.Sort(names); !slices.Equal(names, []string{"a", "b"}) {
		s.Errorf("the list has %q", names)
	}

	deleting, err := client.BeginDeleteByID(ctx, *made.ID, version, nil)
	s.must(err)
	_, err = deleting.PollUntilDone(ctx, often)
	s.must(err)
	_, err = client.GetByID(ctx, *made.ID, version, nil)
	if gone, ok := errors.AsType[*azcore.ResponseError](err); !ok || gone.StatusCode != http.StatusNotFound {
		s.Errorf("after its deletion: %v", err)
	}
}
