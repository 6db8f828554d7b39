<?xml version="1.0" encoding="UTF-8"?>
<!-- Early media, an answer, a broken request, a re-INVITE to another codec, a reply, a transfer and a hang-up. -->
<scenario name="transfer">
  <recv request="INVITE" rrs="true">
    <action>
      <ereg regexp=".*" search_in="hdr" header="From:" assign_to="caller"/>
      <ereg regexp=".*" search_in="hdr" header="To:" assign_to="agent"/>
    </action>
  </recv>
  <send><![CDATA[
    SIP/2.0 183 Session Progress
    [last_Via:]
    [last_From:]
    [last_To:];tag=sipp
    [last_Call-ID:]
    [last_CSeq:]
    Content-Type: application/sdp
    Content-Length: [len]

    v=0
    o=- 1 1 IN IP4 [local_ip]
    s=-
    c=IN IP4 [media_ip]
    t=0 0
    m=audio [rtpstream_audio_port] RTP/AVP 0
  ]]></send>
  <nop><action><exec rtp_stream="ringback.ulaw,1,0"/></action></nop>
  <pause milliseconds="1200"/>
  <send retrans="500"><![CDATA[
    SIP/2.0 200 OK
    [last_Via:]
    [last_From:]
    [last_To:];tag=sipp
    [last_Call-ID:]
    [last_CSeq:]
    Contact: <sip:agent@[local_ip]:[local_port]>
    Content-Length: 0
  ]]></send>
  <recv request="ACK"/>
  <send><![CDATA[
    INFO [next_url] SIP/2.0
    Via: SIP/2.0/UDP [local_ip]:[local_port];branch=[branch]
    Call-ID: [call_id]
    CSeq: 1 INFO
    Content-Length: 0
  ]]></send>
  <send retrans="500"><![CDATA[
    INVITE [next_url] SIP/2.0
    Via: SIP/2.0/UDP [local_ip]:[local_port];branch=[branch]
    From:[$agent];tag=sipp
    To:[$caller]
    Call-ID: [call_id]
    CSeq: 2 INVITE
    Contact: <sip:agent@[local_ip]:[local_port]>
    Content-Type: application/sdp
    Content-Length: [len]

    v=0
    o=- 1 2 IN IP4 [local_ip]
    s=-
    c=IN IP4 [media_ip]
    t=0 0
    m=audio [rtpstream_audio_port] RTP/AVP 8
  ]]></send>
  <recv response="200">
    <action><ereg regexp="RTP/AVP 8" search_in="body" check_it="true" assign_to="codec"/></action>
  </recv>
  <send><![CDATA[
    ACK [next_url] SIP/2.0
    Via: SIP/2.0/UDP [local_ip]:[local_port];branch=[branch]
    From:[$agent];tag=sipp
    To:[$caller]
    Call-ID: [call_id]
    CSeq: 2 ACK
    Content-Length: 0
  ]]></send>
  <nop><action><exec rtp_stream="voice.alaw,1,8"/></action></nop>
  <pause milliseconds="6500"/>
  <send retrans="500"><![CDATA[
    REFER [next_url] SIP/2.0
    Via: SIP/2.0/UDP [local_ip]:[local_port];branch=[branch]
    From:[$agent];tag=sipp
    To:[$caller]
    Call-ID: [call_id]
    CSeq: 3 REFER
    Refer-To: <sip:front-desk@[local_ip]>
    Content-Length: 0
  ]]></send>
  <recv response="603"/>
  <send retrans="500"><![CDATA[
    BYE [next_url] SIP/2.0
    Via: SIP/2.0/UDP [local_ip]:[local_port];branch=[branch]
    From:[$agent];tag=sipp
    To:[$caller]
    Call-ID: [call_id]
    CSeq: 4 BYE
    Content-Length: 0
  ]]></send>
  <recv response="200"/>
  <Reference variables="codec"/>
</scenario>
