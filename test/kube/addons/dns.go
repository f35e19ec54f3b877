package main

import (
	"log"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
)

// A zone has the A records of Kubernetes' DNS specification: those of Services,
// and of the ready pods behind headless ones. No other name exists.
type zone struct{ view }

func (z zone) serve(conn net.PacketConn) error {
	buffer := make([]byte, 1500)
	for {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return err
		}
		var query dnsmessage.Message
		if query.Unpack(buffer[:n]) != nil || len(query.Questions) != 1 {
			continue
		}
		reply, err := z.answer(query.ID, query.Questions[0]).Pack()
		if err == nil {
			_, err = conn.WriteTo(reply, from)
		}
		if err != nil {
			log.Print(err)
		}
	}
}

func (z zone) answer(id uint16, q dnsmessage.Question) *dnsmessage.Message {
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: id, Response: true, Authoritative: true, RecursionAvailable: true},
		Questions: []dnsmessage.Question{q},
	}
	addresses := z.lookUp(strings.ToLower(q.Name.String()))
	if len(addresses) == 0 {
		reply.RCode = dnsmessage.RCodeNameError
	}
	for _, address := range addresses {
		if ip, _ := netip.ParseAddr(address); ip.Is4() && q.Type == dnsmessage.TypeA {
			reply.Answers = append(reply.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: q.Name, Class: dnsmessage.ClassINET, TTL: 5},
				Body:   &dnsmessage.AResource{A: ip.As4()},
			})
		}
	}
	return reply
}

// lookUp resolves [HOST.]SERVICE.NAMESPACE.svc.cluster.local.
func (z zone) lookUp(name string) []string {
	name, ours := strings.CutSuffix(name, ".svc.cluster.local.")
	parts := strings.Split(name, ".")
	if len(parts) == 2 {
		parts = append([]string{""}, parts...)
	}
	if !ours || len(parts) != 3 {
		return nil
	}
	host, name, namespace := parts[0], parts[1], parts[2]
	service, err := z.services.Services(namespace).Get(name)
	if err != nil {
		return nil
	}
	if host == "" && service.Spec.ClusterIP != corev1.ClusterIPNone {
		return service.Spec.ClusterIPs
	}

	var addresses []string
	for _, e := range z.readyEndpoints(service) {
		if host == "" || e.Hostname != nil && *e.Hostname == host {
			addresses = append(addresses, e.Addresses...)
		}
	}
	return addresses
}
