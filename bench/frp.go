package main

import (
	"crypto/rand"
	"encoding/json"

	"github.com/warren-rde/warren/internal/rig"
)

var frpPrograms = []string{"frps", "frpc"}

// frpPool is above the number of connections that any load opens at once, so
// that none waits for frps to ask frpc for a work connection.
const frpPool = 100

type object = map[string]any

func startFRP(protocol string) func(*rig.Rig, backend) (*tunnel, error) {
	return func(r *rig.Rig, to backend) (*tunnel, error) {
		port, err := r.Ports(3)
		if err != nil {
			return nil, err
		}
		control, tcpPort, httpPort := port, port+1, port+2
		front := entrance{tcp: rig.Loopback(tcpPort), http: rig.Loopback(httpPort), host: "web.localhost"}
		auth := object{"token": rand.Text()}

		server, err := runFRP(r, "frps", object{
			"bindAddr": "127.0.0.1", "bindPort": control, "quicBindPort": control, "vhostHTTPPort": httpPort,
			"auth":      auth,
			"transport": object{"maxPoolCount": frpPool},
		})
		if err != nil {
			return nil, err
		}
		client, err := runFRP(r, "frpc", object{
			"serverAddr": "127.0.0.1", "serverPort": control,
			"loginFailExit": false, // frps may not be listening yet.
			"auth":          auth,
			"transport":     object{"protocol": protocol, "poolCount": frpPool, "tls": object{"enable": true}},
			"proxies": []object{
				{"name": "tcp", "type": "tcp", "localIP": "127.0.0.1", "localPort": to.tcpPort, "remotePort": tcpPort},
				{"name": "web", "type": "http", "localIP": "127.0.0.1", "localPort": to.httpPort, "customDomains": []string{front.host}},
			},
		})
		return &tunnel{entrance: front, gateways: []*rig.Process{server}, agent: client}, err
	}
}

func runFRP(r *rig.Rig, program string, config object) (*rig.Process, error) {
	config["log"] = object{"level": "error"} // By default frp logs every connection.
	data, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	path, err := r.WriteFile(program+".json", data)
	if err != nil {
		return nil, err
	}
	return r.Start(rig.Command{Program: program, Args: []string{"--config", path}})
}
