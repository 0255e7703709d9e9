<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS's shared-memory segment is 512 KiB by default, less than one picture. What overflows it is lost,
     or sent again a heartbeat later. This profile gives the process that loads it 16 MiB to publish in. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>pictures</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="pictures" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>pictures</transport_id></userTransports>
    </rtps>
  </participant>
</profiles>
