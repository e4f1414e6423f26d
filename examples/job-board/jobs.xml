<?xml version="1.0" encoding="utf-8"?>
<source>
  <publisher>North Jobs</publisher>
  <job ref="00731">
    <title><![CDATA[Data engineer]]></title>
    <company><![CDATA[Fjord & Field]]></company>
    <status>open</status>
    <date><![CDATA[Mon, 14 Sep 2026 08:30:00 GMT]]></date>
    <location><city>Bergen</city><country>NO</country></location>
    <remote>yes</remote>
    <salary min="720000" currency="NOK"/>
    <description><![CDATA[<p>Run the pipelines behind our harvest forecasts.</p> <ul><li>Small team</li></ul>]]></description>
    <skills><skill level="expert">SQL</skill><skill>Rust</skill></skills>
  </job>
  <job ref="00732">
    <title><![CDATA[Ferry mechanic]]></title>
    <company><![CDATA[Skärgård Lines]]></company>
    <status>open</status>
    <date><![CDATA[Tue, 15 Sep 2026 13:05:00 GMT]]></date>
    <location><city>Malmö</city><country>SE</country></location>
    <description><![CDATA[Keep six ferries running, two of them electric.]]></description>
    <skills><skill level="expert">Diesel engines</skill></skills>
  </job>
  <job ref="00698">
    <title><![CDATA[Summer guide]]></title>
    <company><![CDATA[Skärgård Lines]]></company>
    <status>closed</status>
    <date><![CDATA[Fri, 17 Apr 2026 09:00:00 GMT]]></date>
    <location><city>Visby</city><country>SE</country></location>
    <description><![CDATA[The season is over.]]></description>
  </job>
</source>
