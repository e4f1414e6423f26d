<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:g="http://base.google.com/ns/1.0">
  <channel>
    <title>Ridgeway Outdoor</title>
    <link>https://ridgeway.example/</link>
    <item>
      <g:id>TENT-2P</g:id>
      <g:title>Two-person tent</g:title>
      <description><![CDATA[<p>Weighs <b>1.4 kg</b> &amp; pitches in five minutes.</p>]]></description>
      <g:gtin>00614141000012</g:gtin>
      <g:price>329.00 USD</g:price>
      <g:sale_price>279.00 USD</g:sale_price>
      <g:availability>in_stock</g:availability>
      <g:additional_image_link>https://ridgeway.example/img/tent-side.jpg?w=800&amp;h=600</g:additional_image_link>
      <g:additional_image_link>https://ridgeway.example/img/tent-packed.jpg</g:additional_image_link>
      <g:shipping><g:country>US</g:country><g:price>0.00 USD</g:price></g:shipping>
      <g:shipping><g:country>CA</g:country><g:price>24.00 USD</g:price></g:shipping>
    </item>
    <item>
      <g:id>KAYAK-14</g:id>
      <title>Touring kayak, 14 ft</title>
      <description>Two dry hatches &amp; a rudder.</description>
      <g:gtin>00614141000029</g:gtin>
      <g:price>1,149.00 USD</g:price>
      <g:availability>preorder</g:availability>
      <g:shipping><g:country>US</g:country><g:price>149.00 USD</g:price></g:shipping>
    </item>
    <item>
      <g:id>STOVE-1</g:id>
      <g:title>Pocket stove</g:title>
      <description>Boils a litre in 3&#189; minutes.</description>
      <g:price>44.95 USD</g:price>
      <g:availability>out_of_stock</g:availability>
    </item>
  </channel>
</rss>
