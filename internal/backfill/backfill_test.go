package backfill

import "testing"

func TestDefaultsFollowDebeziumsNaming(t *testing.T) {
	for given, want := range map[Request]Request{
		{Topic: "shop.public.orders"}:                    {Prefix: "shop", Table: "public.orders", SignalTopic: "shop-signal"},
		{Topic: "eu.shop.public.orders"}:                 {Prefix: "eu.shop", Table: "public.orders", SignalTopic: "eu.shop-signal"},
		{Topic: "erp.db.dbo.orders", Prefix: "erp"}:      {Prefix: "erp", Table: "db.dbo.orders", SignalTopic: "erp-signal"},
		{Topic: "orders", Prefix: "p", Table: "s.t"}:     {Prefix: "p", Table: "s.t", SignalTopic: "p-signal"},
		{Topic: "shop.public.orders", SignalTopic: "in"}: {Prefix: "shop", Table: "public.orders", SignalTopic: "in"},
	} {
		want.Topic = given.Topic
		if got, err := given.withDefaults(); got != want || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	if got, err := (Request{Topic: "orders"}).withDefaults(); err == nil {
		t.Errorf("a topic with no prefix gave %+v", got)
	}
}

func TestSignalEscapesAllButTheDots(t *testing.T) {
	const want = `{"data":{"data-collections":["public.orders\\$1"],"type":"BLOCKING"},"type":"execute-snapshot"}`
	if got := (Request{Table: "public.orders$1", Blocking: true}).signal(); string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
