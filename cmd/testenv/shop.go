package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/testenv/recording"
)

var (
	givenNames  = strings.Fields("Ada Bruno Chiara Dmitri Elif Farah Gustav Hana Inês Jonas Kwame Léa Mateo Noor Oskar Priya Ren Sofía Tomás Yuki")
	familyNames = strings.Fields("Almeida Berg Costa Dubois Eriksen Fischer Garcia Haddad Ito Jansen Kowalski Mensah Novak Okafor Rossi Singh")
	cities      = strings.Fields("Amsterdam Austin Berlin Kraków Lagos Lisbon Lyon Melbourne Montréal Osaka Pune Zürich")
	materials   = strings.Fields("Bamboo Ceramic Copper Glass Oak Steel")
	wares       = strings.Fields("bowl jar kettle lamp mug planter tray vase")
	nextStatus  = map[string]string{"placed": "paid", "paid": "shipped", "shipped": "delivered"}
)

// shop makes up the changes of a small shop's database, as Debezium would send them.
type shop struct {
	customers, products, orders, payments *debezium.Table

	people, goods []debezium.Row
	prices        []int   // of the goods, in cents
	open          []order // those not yet delivered
	lastOrder     int
}

type order struct {
	id, customer, product, quantity, cents int
	status, placed                         string
}

func (o order) row() debezium.Row {
	return debezium.Row{o.id, o.customer, o.product, o.quantity, money(o.cents), o.status, o.placed}
}

// openShop returns a shop whose first records are a snapshot.
func openShop() *shop {
	s := &shop{
		customers: shopTable("customers", "id int32, name string, email string, city string?, joined_at instant"),
		products:  shopTable("products", "id int32, name string, price money"),
		orders:    shopTable("orders", "id int64, customer_id int32, product_id int32, quantity int16, total money, status string, placed_at instant"),
		payments:  shopTable("payments", "order_id int64, amount money, method string, paid_at instant"),
	}
	for _, material := range materials {
		for _, ware := range wares {
			s.prices = append(s.prices, 500+rand.N(180)*50)
			s.goods = append(s.goods, debezium.Row{len(s.prices), material + " " + ware, money(s.prices[len(s.goods)])})
		}
	}
	for range 400 {
		s.newCustomer(time.Now().Add(-rand.N(700 * 24 * time.Hour)))
	}
	var past []debezium.Row
	for ago := 3000; ago > 0; ago-- {
		o := s.newOrder(time.Now().Add(-time.Duration(ago) * 7 * time.Minute))
		o.status = "delivered"
		past = append(past, o.row())
	}
	s.customers.Snapshot(s.people...)
	s.products.Snapshot(s.goods...)
	s.orders.Snapshot(past...)
	return s
}

func shopTable(name, columns string) *debezium.Table {
	t := debezium.NewTable("shop.public."+name, 3, strings.NewReplacer(
		" instant", " string io.debezium.time.ZonedTimestamp", " money", " bytes org.apache.kafka.connect.data.Decimal").Replace(columns))
	for i, c := range t.Columns {
		if c.Type == "bytes" {
			t.Columns[i].Parameters = map[string]string{"scale": "2", "connect.decimal.precision": "10"}
		}
	}
	return t
}

func money(cents int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(cents)) }

func instant(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000000Z") }

func oneOf(texts ...string) string { return texts[rand.N(len(texts))] }

func (s *shop) tables() []*debezium.Table {
	return []*debezium.Table{s.customers, s.products, s.orders, s.payments}
}

// topics returns the number of partitions of each topic.
func (s *shop) topics() map[string]int32 {
	topics := map[string]int32{}
	for _, t := range s.tables() {
		topics[t.Topic] = t.Partitions
	}
	return topics
}

// take returns the records made since it was last called.
func (s *shop) take() (records []recording.Record) {
	for _, t := range s.tables() {
		records = append(records, t.Take()...)
	}
	return records
}

func (s *shop) newCustomer(joined time.Time) debezium.Row {
	id, given, family := len(s.people)+1, oneOf(givenNames...), oneOf(familyNames...)
	row := debezium.Row{id, given + " " + family, fmt.Sprintf("%s%d@example.com", strings.ToLower(family), id), oneOf(cities...), instant(joined)}
	if id%9 == 0 {
		row[3] = nil
	}
	s.people = append(s.people, row)
	return row
}

func (s *shop) newOrder(placed time.Time) order {
	s.lastOrder++
	product, quantity := rand.N(len(s.goods)), 1+rand.N(3)
	return order{s.lastOrder, 1 + rand.N(len(s.people)), product + 1, quantity, quantity * s.prices[product], "placed", instant(placed)}
}

// trade makes a moment's changes.
func (s *shop) trade() {
	now := time.Now()
	for _, t := range s.tables() {
		t.Now = now
	}
	for range 1 + rand.N(2) {
		o := s.newOrder(now)
		s.open = append(s.open, o)
		s.orders.Insert(o.row()...)
	}
	for range len(s.open) / 10 {
		s.advance(rand.N(len(s.open)), now)
	}
	switch rand.N(10) {
	case 0, 1:
		s.customers.Insert(s.newCustomer(now)...)
	case 2:
		moved := s.people[rand.N(len(s.people))]
		moved[3] = oneOf(cities...)
		s.customers.Update(moved...)
	case 3:
		i := rand.N(len(s.goods))
		s.prices[i] = max(300, s.prices[i]+[]int{-100, -50, 50, 100}[rand.N(4)])
		s.goods[i][2] = money(s.prices[i])
		s.products.Update(s.goods[i]...)
	}
}

// advance takes an open order to its next status, or now and then withdraws it.
func (s *shop) advance(i int, now time.Time) {
	o := &s.open[i]
	if o.status == "placed" && rand.N(12) == 0 {
		s.orders.Delete(o.row()...)
		s.open = slices.Delete(s.open, i, i+1)
		return
	}
	o.status = nextStatus[o.status]
	s.orders.Update(o.row()...)
	switch o.status {
	case "paid":
		s.payments.Insert(o.id, money(o.cents), oneOf("card", "card", "wallet", "transfer"), instant(now))
	case "delivered":
		s.open = slices.Delete(s.open, i, i+1)
	}
}
