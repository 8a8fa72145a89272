<?xml version="1.0" encoding="UTF-8"?>
<!-- A pool of this machine alone. Try "maxrm check", then "maxrm up".
     Every setting is described in docs/pool-file.md. -->
<pool name="lab">
  <host hostname="localhost" dedicated="true"/>

  <!-- More hosts: any that you reach with ssh and a key. All but the name is measured.
  <host hostname="ws[01-40]" tags="matlab"/>
  <host hostname="big" IP="192.0.2.9" cpus="32" memory="128G" speed="2.5" dedicated="true"/>
  <SUN hostname="oscar" IP="192.0.2.7" OS="Solaris 7" owner="olga"/>
  -->

  <!-- The master first, then hot spares. The default is the first host alone.
  <scheduler host="ws01"/>
  <scheduler host="ws02"/>
  -->

  <!-- A desktop is lent after 10 idle minutes; guests leave 2 minutes after its owner is back.
  <owner idle="10m" grace="2m" cpu="30%"/>
  <jobs lease="10m"/>
  <state dir="/var/tmp" images="20G"/>
  <monitor by="release"/>
  <power reboot="systemctl reboot" wake-on-lan="true"/>
  -->

  <!-- Which host a job gets, and which job goes first.
  <placement policy="default" speed="2" latency="0"/>
  <priority half-life="7d" fair-share="2"/>
  -->

  <!-- Sharing the pool.
  <admin user="olga"/>
  <group name="physics" users="olga paul" share="2" budget="500"/>
  <limits soft-cpus="64" hard-cpus="128"/>
  <queue name="normal" max-time="2d"/>
  <queue name="spare" hosts="matlab" best-effort="true"/>
  <accounting rate="0.02" currency="EUR"/>
  <cluster name="hpc" kind="slurm" login="login.example.org" overflow-after="1h"/>
  -->
</pool>
