package client

import (
	"maps"
	"testing"

	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcm "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"

	"github.com/warren-rde/warren/xds"
	"github.com/warren-rde/warren/xds/internal/xdstest"
	"github.com/warren-rde/warren/xds/translate"
)

func TestRoutesThatMoveToAnotherListenerAreKept(t *testing.T) {
	withRoutes := func(name, routes string) *discovery.Resource {
		l := translate.Site(xdstest.Site())[xds.Key{Type: resource.ListenerType, Name: "http"}].(*listener.Listener)
		l.Name = name
		manager := &hcm.HttpConnectionManager{RouteSpecifier: &hcm.HttpConnectionManager_Rds{Rds: &hcm.Rds{RouteConfigName: routes}}}
		l.FilterChains[0].Filters[0].ConfigType = &listener.Filter_TypedConfig{TypedConfig: xds.Pack(manager)}
		return &discovery.Resource{Resource: xds.Pack(l)}
	}
	for range 20 { // The listeners are taken in no fixed order.
		c := New(Config{Foreign: true})
		handle := func(typeURL string, all ...*discovery.Resource) {
			c.handle(c.types[typeURL], &discovery.DeltaDiscoveryResponse{TypeUrl: typeURL, Resources: all})
		}
		handle(resource.ListenerType, withRoutes("a", "first"))
		handle(resource.RouteType, &discovery.Resource{Resource: xds.Pack(&route.RouteConfiguration{Name: "first"})})
		handle(resource.ListenerType, withRoutes("a", "second"), withRoutes("b", "first"))
		if awaited := c.types[resource.RouteType].awaited; c.pending.Routes["first"] == nil || !maps.Equal(awaited, map[string]bool{"second": true}) {
			t.Fatalf("the routes are %v, and it waits for %v", c.pending.Routes, awaited)
		}
	}
}
