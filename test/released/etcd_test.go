package released

import (
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

type keyValue struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func (s *site) startEtcd() string { return must.Get(s.rig.StartEtcd(rig.EtcdOptions{}))(s).URL }

func (s *site) etcdClient(url string) *clientv3.Client {
	client := must.Get(clientv3.New(clientv3.Config{Endpoints: []string{url}, DialTimeout: timeout, Logger: zap.NewNop()}))(s)
	s.Cleanup(func() { client.Close() })
	return client
}

// saveEtcd saves the keys that have no lease, oldest first.
func (s *site) saveEtcd(name, url string) {
	var keys []keyValue
	all := must.Get(s.etcdClient(url).Get(s.Context(), "/", clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend)))(s)
	for _, kv := range all.Kvs {
		if kv.Lease == 0 {
			keys = append(keys, keyValue{string(kv.Key), string(kv.Value)})
		}
	}
	s.saveJSON(name, keys)
}

// loadEtcd returns the URL of a new etcd with the keys that saveEtcd saved.
func (s *site) loadEtcd(name string) string {
	var keys []keyValue
	s.loadJSON(name, &keys)
	url := s.startEtcd()
	client := s.etcdClient(url)
	for _, kv := range keys {
		must.Get(client.Put(s.Context(), kv.Key, kv.Value))(s)
	}
	return url
}
