// Package monitoring tests the real programs' metrics. With the e2e tag, a real
// Prometheus scrapes every component and answers the dashboards' and alerts' queries.
package monitoring
