<?xml version="1.0"?>
<!-- The HTTPS key of a secured test cluster, which scripts/env/hadoop.sh makes. -->
<configuration>
  <property><name>ssl.server.keystore.location</name><value>${cluster.home}/tls.p12</value></property>
  <property><name>ssl.server.keystore.type</name><value>pkcs12</value></property>
  <property><name>ssl.server.keystore.password</name><value>loopback</value></property>
  <property><name>ssl.server.keystore.keypassword</name><value>loopback</value></property>
</configuration>
